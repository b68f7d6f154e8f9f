// Command itx is the server and its client commands. `itx --help` lists them.
package main

import (
	"io"
	"log"
	"os"

	"github.com/itx/itx/internal/cli"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/rpc"
)

func main() {
	sandbox.ServeIfChild()
	// Only libraries use the standard logger, and net/http quotes there what a server sent, which may echo a secret.
	log.SetOutput(io.Discard)
	rpc.FitBuffers()
	os.Exit(cli.Main(os.Args[1:]))
}
