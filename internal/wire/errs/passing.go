package errs

// IsPassing reports whether an error says only that a service could not answer.
func IsPassing(err error) bool { return Is(err, Unavailable) || Is(err, Timeout) || Is(err, Internal) }
