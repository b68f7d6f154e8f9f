// Package architecture has only tests. They hold the module to the rules in docs/architecture.md: who may import
// whom, what lower layers may know, and how large a type may grow.
package architecture
