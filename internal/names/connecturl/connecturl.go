// Package connecturl names the gateway's routes for connecting accounts, which egress puts in links and tells to providers.
package connecturl

// The paths of the routes. A link is Prefix and a token.
const (
	Prefix   = "/connect/"
	Callback = Prefix + "callback"
	Document = Prefix + "client.json"
)

// A Client is the metadata of an OAuth client (RFC 7591).
type Client struct {
	ID           string   `json:"client_id,omitzero"`
	Name         string   `json:"client_name"`
	RedirectURIs []string `json:"redirect_uris"`
	Grants       []string `json:"grant_types"`
	Responses    []string `json:"response_types"`
	AuthMethod   string   `json:"token_endpoint_auth_method"`
	Scope        string   `json:"scope,omitzero"`
}

// Metadata describes the itx at a URL, which has no last slash, as a public client.
func Metadata(publicURL string) Client {
	return Client{
		ID: publicURL + Document, Name: "itx", RedirectURIs: []string{publicURL + Callback},
		Grants: []string{"authorization_code", "refresh_token"}, Responses: []string{"code"}, AuthMethod: "none",
	}
}
