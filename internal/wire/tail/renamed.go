package tail

// Run is an earlier name of [Compactor].
type Run = Compactor
