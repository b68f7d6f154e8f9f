package git

const (
	// maxInflation is how many times larger than its packed form zlib's output can be.
	maxInflation = 1032
	smallPacked  = 1 << 10
)

// expect tells [Store.Expect], once, of the most that an object with a packed size can take.
func (s *Store) expect(packed int64) error {
	tell := s.expecting
	if tell == nil || packed <= smallPacked {
		return nil
	}
	s.expecting = nil
	return tell(int(min(packed*maxInflation, MaxFileBytes)))
}
