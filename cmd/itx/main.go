// Command itx is the server and its client commands. `itx --help` lists them.
package main

import (
	"os"

	"github.com/itx/itx/internal/cli"
	"github.com/itx/itx/internal/sandbox"
)

func main() {
	sandbox.ServeIfChild()
	os.Exit(cli.Main(os.Args[1:]))
}
