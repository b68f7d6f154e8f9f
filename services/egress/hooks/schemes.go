package hooks

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
)

// A delivery is what a request claims, before it is verified.
type delivery struct {
	// proof is what the vault checks.
	proof *egressv1.VerifyRequest
	// timed says that the scheme signs a timestamp, which is in Unix seconds.
	timed     bool
	timestamp string
	// id is the sender's own for the event, if it is signed. Without one, the body identifies the event.
	id, unsignedID string
	kind           string
	// challenge is what to answer with, if the sender only tests the URL.
	challenge string
}

func (d delivery) isRecent(now time.Time) bool {
	seconds, err := strconv.ParseInt(d.timestamp, 10, 64)
	return !d.timed || err == nil && now.Sub(time.Unix(seconds, 0)).Abs() <= tolerance
}

// hmacOf is the proof that one of some signatures is the hex HMAC-SHA256 of a prefix and a body.
func hmacOf(prefix string, body []byte, signatures ...string) *egressv1.VerifyRequest {
	return &egressv1.VerifyRequest{Scheme: "hmac", Body: append([]byte(prefix), body...), Proofs: signatures}
}

// signatureHeaders are those in which senders usually put an HMAC of the body.
var signatureHeaders = []string{"X-Signature", "X-Signature-256", "X-Hub-Signature-256", "X-Webhook-Signature", "X-Hmac-Signature", "Signature"}

var schemes = map[string]func(http.Header, []byte, *egressv1.Verification) delivery{
	"stripe": func(header http.Header, body []byte, _ *egressv1.Verification) delivery {
		parts := url.Values{}
		for part := range strings.SplitSeq(header.Get("Stripe-Signature"), ",") {
			name, text, _ := strings.Cut(strings.TrimSpace(part), "=")
			parts.Add(name, text)
		}
		return delivery{
			proof: hmacOf(parts.Get("t")+".", body, parts["v1"]...), timed: true, timestamp: parts.Get("t"),
			id: gjson.GetBytes(body, "id").Str, kind: gjson.GetBytes(body, "type").Str,
		}
	},
	"github": func(header http.Header, body []byte, _ *egressv1.Verification) delivery {
		signature := strings.TrimPrefix(header.Get("X-Hub-Signature-256"), "sha256=")
		return delivery{proof: hmacOf("", body, signature), unsignedID: header.Get("X-GitHub-Delivery"), kind: header.Get("X-GitHub-Event")}
	},
	"slack": func(header http.Header, body []byte, _ *egressv1.Verification) delivery {
		timestamp, signature := header.Get("X-Slack-Request-Timestamp"), strings.TrimPrefix(header.Get("X-Slack-Signature"), "v0=")
		d := delivery{
			proof: hmacOf("v0:"+timestamp+":", body, signature), timed: true, timestamp: timestamp,
			id: gjson.GetBytes(body, "event_id").Str, kind: gjson.GetBytes(body, "event.type").Str,
		}
		if gjson.GetBytes(body, "type").Str == "url_verification" {
			d.challenge = gjson.GetBytes(body, "challenge").Str
		}
		return d
	},
	"standard": func(header http.Header, body []byte, _ *egressv1.Verification) delivery {
		// Svix, from which the standard comes, has its own names for the headers.
		get := func(name string) string { return cmp.Or(header.Get("Webhook-"+name), header.Get("Svix-"+name)) }
		proof := &egressv1.VerifyRequest{
			Scheme: "webhook", Body: body, Proofs: strings.Fields(get("Signature")),
			Headers: []*egressv1.Header{{Name: "webhook-id", Value: get("Id")}, {Name: "webhook-timestamp", Value: get("Timestamp")}},
		}
		if get("Id") == "" {
			return delivery{timed: true}
		}
		return delivery{proof: proof, timed: true, timestamp: get("Timestamp"), id: get("Id"), kind: gjson.GetBytes(body, "type").Str}
	},
	"hmac": func(header http.Header, body []byte, verify *egressv1.Verification) delivery {
		names, proof := signatureHeaders, hmacOf("", body)
		if verify.GetHeader() != "" {
			names = []string{verify.GetHeader()}
		}
		for _, name := range names {
			signature := strings.TrimPrefix(header.Get(name), "sha256=")
			if raw, err := base64.StdEncoding.DecodeString(signature); err == nil && len(raw) == sha256.Size {
				signature = hex.EncodeToString(raw)
			}
			proof.Proofs = append(proof.Proofs, strings.ToLower(signature))
		}
		return delivery{proof: proof}
	},
}
