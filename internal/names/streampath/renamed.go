package streampath

// Listed is an earlier name of [ListingPrefix].
func Listed(base string) string { return ListingPrefix(base) }
