package auth

// Earlier names of [AtLeastAsWide] and [DataRoot].
var (
	AsWide    = AtLeastAsWide
	Territory = DataRoot
)
