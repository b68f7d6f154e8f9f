// Package js holds the JavaScript that runs in each VM beside the script.
//
// main.js and what it imports are in every VM's snapshot. The modules under web/ and node/ are loaded when a script
// first uses them, and those under stored/ with stored code. host.js declares the Go functions that they call.
package js

import "embed"

// Files are the ES modules.
//
//go:embed *.js web/*.js node/*.js stored/*.js
var Files embed.FS
