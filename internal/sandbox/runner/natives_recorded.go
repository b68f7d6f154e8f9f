package runner

// input returns the result of work that the run's seed cannot fix, or that a release can change.
func (m *machine) input(compute func() string) (string, error) { return compute(), nil }
