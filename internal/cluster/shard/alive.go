package shard

// ID returns the id of this replica.
func (h *Holder) ID() string { return h.self.ID }

// IsAlive reports whether the store listed a replica of the service in the last round.
func (h *Holder) IsAlive(id string) bool { return h.peers.Load().byID[id] != nil }
