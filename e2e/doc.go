// Package e2e drives the real itx binary, as its users do. It has only tests.
//
// A scenario runs in one or both of two shapes, which name its subtests. "single" is one process on a data
// folder. "cluster" is two replicas of each service, on PostgreSQL and Redis. A test chooses by the function that it calls:
//
//	oneProcess  The shared single process. Use it unless there is a reason not to.
//	eachShape   The shared cluster too: for routing between replicas, and for one pass over each feature.
//	isolated    New deployments, for a scenario that kills a process or needs other flags. So does deploy.
//
// On a shared deployment each scenario has a project of its own. The helpers are in harness_*_test.go, and those
// of one area in AREA_harness_test.go. The package is not split by area, since each part would start its own deployments.
//
// A test waits for a condition, with eventually or receive, and never asserts how long something took.
//
//	make test-e2e                                          # installs what the tests need, and uses the race detector
//	go test -count=1 -timeout 1h ./e2e                     # Go's test cache does not see changes to the binary
//	go test -count=1 ./e2e -run 'TestWaitForEvent/single'  # starts no cluster
//
// ITX_TEST_FULL=1 runs every scenario in both shapes, and with its largest input.
// ITX_TEST_BINARY names a binary to test. Without it, bin/itx is built.
package e2e
