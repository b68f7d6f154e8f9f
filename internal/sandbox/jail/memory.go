//go:build linux && !race

package jail

const canCapMemory = true
