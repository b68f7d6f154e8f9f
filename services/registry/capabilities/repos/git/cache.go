package git

// A cache keeps the data of objects, and is emptied when it passes its limit. The last one is kept whatever its size.
type cache struct {
	data         map[Hash][]byte
	bytes, limit int
}

func newCache(limit int) cache { return cache{data: map[Hash][]byte{}, limit: limit} }

func (c *cache) keep(hash Hash, data []byte) {
	c.bytes += len(data)
	if c.bytes > c.limit {
		clear(c.data)
		c.bytes = len(data)
	}
	c.data[hash] = data
}
