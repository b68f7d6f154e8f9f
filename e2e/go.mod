module github.com/itx/itx/e2e

go 1.26.0

require (
	github.com/anishathalye/porcupine v1.3.1
	// An older one, which Pebble asks for, would hold a second copy of googleapis.
	google.golang.org/genproto v0.0.0-20230822172742-b8732ec3820d
)
