package runner

// input returns the result of a built-in that a run's seed does not fix. A durable run's trace has it.
func (m *machine) input(compute func() string) (string, error) { return m.recorded(compute) }
