module github.com/itx/itx/e2e

go 1.26.0

require (
	github.com/anishathalye/porcupine v1.3.1
	github.com/emersion/go-sasl v0.0.0-20241020182733-b788ff22d5a6
	github.com/emersion/go-smtp v0.26.0
	github.com/standard-webhooks/standard-webhooks/libraries v1.4.2
	// An older one, which Pebble asks for, would hold a second copy of googleapis.
	google.golang.org/genproto v0.0.0-20230822172742-b8732ec3820d
)
