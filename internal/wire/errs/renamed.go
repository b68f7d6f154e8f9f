package errs

// IsPassing is an earlier name of [IsTransient].
func IsPassing(err error) bool { return IsTransient(err) }
