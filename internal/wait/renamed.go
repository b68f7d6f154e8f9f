package wait

// Patience is an earlier name of [RetryTime].
const Patience = RetryTime
