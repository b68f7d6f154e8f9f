package sandbox_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/sandbox"
)

// e2e/packages compares the standard library with Node's. These are the cases that must not depend on its version,
// and what the sandbox refuses.
func TestTheStandardLibrary(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	const prelude = `const at = new Date("2027-03-01T02:30:00Z"), bytes = new Uint8Array(16), { subtle } = crypto;
		const through = (body, transform) => new Response(new Response(body).body.pipeThrough(transform)).arrayBuffer();`
	for expression, want := range map[string]string{
		`at.toLocaleString("en-GB", { timeZone: "America/Los_Angeles" })`: "28/02/2027, 18:30:00",
		`at.toLocaleString()`: "3/1/2027, 2:30:00 AM",
		`at.toLocaleTimeString("de-AT", { timeZone: "asia/kolkata" })`:                                           "08:00:00",
		`at.toLocaleDateString("en-NZ", { timeZone: "-03:30" })`:                                                 "28/02/2027",
		`at.toLocaleString("en", { timeZone: "Asia/Shanghai", timeStyle: "full" })`:                              "10:30:00 AM China Standard Time",
		`new Intl.DateTimeFormat(["th", "de-AT"]).resolvedOptions().locale`:                                      "de",
		`Intl.DateTimeFormat.supportedLocalesOf(["th", "EN-gb", "xx"])`:                                          "en-GB",
		`(1234.5).toLocaleString("en-US", { style: "currency", currency: "USD" })`:                               "$1,234.50",
		`[12345678901234567890n, 1234.5].toLocaleString("en-IN")`:                                                "1,23,45,67,89,01,23,45,67,890,1,234.5",
		`["ä".localeCompare("z", "de"), "ä".localeCompare("z", "sv")]`:                                           "-1,1",
		`"İI".toLocaleLowerCase("tr")`:                                                                           "iı",
		`new Intl.Locale("zh-TW", { hourCycle: "h23" }).maximize()`:                                              "zh-Hant-TW-u-hc-h23",
		`at.toLocaleString("en", { timeZone: "Mars/Olympus" })`:                                                  "RangeError: Invalid time zone specified: Mars/Olympus",
		`at.toLocaleString("en_US")`:                                                                             `RangeError: Incorrect locale information provided: "en_US"`,
		`at.toLocaleString("th")`:                                                                                `RangeError: the sandbox's Intl.DateTimeFormat does not support the locale "th"; add one to fall back on, such as "en"`,
		`at.toLocaleString("en-u-ca-hebrew")`:                                                                    `RangeError: the sandbox's Intl.DateTimeFormat does not support the calendar "hebrew"`,
		`new Intl.DateTimeFormat().format(NaN)`:                                                                  "RangeError: Invalid time value",
		`(1e6).toLocaleString("de", { notation: "compact" })`:                                                    "RangeError: the sandbox's Intl.NumberFormat does not support compact notation in de",
		`(1).toLocaleString("en", { style: "currency" })`:                                                        "TypeError: the currency option is required with the currency style",
		`through("plain", new DecompressionStream("deflate"))`:                                                   "TypeError: the data is not valid deflate: zlib: invalid header",
		`new Response("--b\r\n", { headers: { "content-type": "multipart/form-data; boundary=b" } }).formData()`: "TypeError: Failed to parse body as FormData: it is not valid multipart/form-data",
		`subtle.importKey("spki", bytes, "Ed25519", true, []).catch((e) => e.name)`:                              "DataError",
		`subtle.generateKey({ name: "RSA-PSS", hash: "SHA-256", modulusLength: 16384, publicExponent: Uint8Array.of(1, 0, 1) }, true, ["sign"])`:                       "NotSupportedError: an RSA key that is made here may have at most 4096 bits",
		`subtle.deriveBits({ name: "PBKDF2", hash: "SHA-1", salt: bytes, iterations: 2e9 }, await subtle.importKey("raw", bytes, "PBKDF2", false, ["deriveBits"]), 8)`: "NotSupportedError: PBKDF2 may take at most 2000000 iterations, for all its blocks together",
		`(await import("node:crypto")).default.createSign()`: "TypeError: the sandbox does not support node:crypto.createSign",
	} {
		var got string
		code := "async () => { " + prelude + " try { return String(await (" + expression + ")) } catch (e) { return String(e) } }"
		require.NoError(t, newWorld(pool, script(code)).succeed(t).Result.Decode(&got))
		assert.Equal(t, want, got, expression)
	}
}
