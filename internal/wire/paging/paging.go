// Package paging sets the page size and the order of every list in the API.
package paging

import (
	"slices"
	"strings"
)

const (
	defaultLimit = 1000
	maxLimit     = 10_000
)

// Limit returns the length of a page for the limit that a caller gave, which may be zero.
func Limit(asked int32) int {
	if asked <= 0 {
		return defaultLimit
	}
	return min(int(asked), maxLimit)
}

// Of sorts items by key, and returns the page of them that comes after a key.
func Of[T any](items []T, key func(T) string, after string, limit int32) []T {
	items = slices.DeleteFunc(items, func(item T) bool { return key(item) <= after })
	slices.SortFunc(items, func(a, b T) int { return strings.Compare(key(a), key(b)) })
	return items[:min(len(items), Limit(limit))]
}
