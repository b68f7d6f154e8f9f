package gateway

import (
	"io"
	"net/http"
	"time"

	"github.com/itx/itx/internal/errs"
	"github.com/itx/itx/internal/fair"
)

const (
	// smallBody is the size of a body that is read without asking whose it is.
	smallBody  = 64 << 10
	uploadTime = 5 * time.Minute
)

// uploads bound the memory that the bodies of requests take.
type uploads struct{ gate fair.Gate }

func newUploads() *uploads {
	return &uploads{fair.Gate{What: "the MiB of requests in flight", Total: 256, PerKey: 96, Patience: 30 * time.Second}}
}

// read returns a request's body, which counts as its owner's until done is called.
func (u *uploads) read(w http.ResponseWriter, r *http.Request, limit int64, owner func() (string, error)) (body []byte, done func(), err error) {
	done = func() {}
	tooLarge := func() error {
		return errs.LimitExceeded.Errorf("the request is over the limit of %d MiB; send it in parts", limit>>20)
	}
	size := r.ContentLength
	if size > limit {
		return nil, done, tooLarge()
	}
	if size < 0 || size > smallBody {
		key, err := owner()
		units := int(limit >> 20)
		if size > 0 {
			units = int(size>>20) + 1
		}
		if err == nil {
			err = u.gate.Enter(r.Context(), key, units)
		}
		if err != nil {
			return nil, done, err
		}
		done = func() { u.gate.Leave(key, units) }
		connection := http.NewResponseController(w)
		_ = connection.SetReadDeadline(time.Now().Add(uploadTime)) // Both versions of HTTP have one.
		defer connection.SetReadDeadline(time.Time{})              //nolint:errcheck // Likewise.
	}
	if size >= 0 {
		body = make([]byte, size)
		_, err = io.ReadFull(r.Body, body)
	} else if body, err = io.ReadAll(io.LimitReader(r.Body, limit+1)); int64(len(body)) > limit {
		return nil, done, tooLarge()
	}
	if err != nil {
		return nil, done, errs.BadRequest.Errorf("the request's body was cut short; send it again")
	}
	return body, done, nil
}
