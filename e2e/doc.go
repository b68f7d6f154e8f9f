// Package e2e drives the real itx binary, as its users do. It has only tests.
//
// An ordinary scenario calls eachShape, which runs it on one process and on a cluster. These deployments
// are shared, and each scenario has a project of its own. A scenario that kills a process or needs other
// flags calls eachOwnShape or deploy.
//
//	go test -count=1 ./e2e                              # Go's test cache does not see changes to the binary
//	go test -count=1 ./e2e -run 'TestAppend/single'     # starts no cluster
//
// ITX_TEST_BINARY names a binary to test. Without it, bin/itx is built.
package e2e
