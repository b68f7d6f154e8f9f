package secrets

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
)

// AWSAlgorithm is the text of a secret that signs for AWS, until [Secret.SignAWS] replaces the header that it is in.
const AWSAlgorithm = "AWS4-HMAC-SHA256"

// awsCredentials reads keys in the spelling of AWS's SDKs, or of its command line.
func awsCredentials(material string) aws.Credentials {
	field := func(name string) string {
		return cmp.Or(gjson.Get(material, name).Str, gjson.Get(material, strings.ToUpper(name[:1])+name[1:]).Str)
	}
	return aws.Credentials{AccessKeyID: field("accessKeyId"), SecretAccessKey: field("secretAccessKey"), SessionToken: field("sessionToken")}
}

func checkAWS(d Draft) error {
	if keys := awsCredentials(d.Material.GetJson()); !keys.HasKeys() || d.Info.GetRefresh() != nil {
		return errs.BadRequest.Errorf("with aws, material must be { accessKeyId, secretAccessKey, sessionToken? }, and there is no refresh")
	}
	return nil
}

// SignAWS signs a request with Signature Version 4. body is all of its body, unless that streams.
func (s *Secret) SignAWS(r *http.Request, body []byte, streamed bool) error {
	refuse := func(problem string) error {
		return errs.Forbidden.Errorf("the secret %s signs for AWS, and %s", s.Info().GetPath(), problem).Because(placeholder.Reason)
	}
	region, service := awsScope(r.URL.Hostname())
	region, service = cmp.Or(s.Info().GetAws().GetRegion(), region), cmp.Or(s.Info().GetAws().GetService(), service)
	sum := sha256.Sum256(body)
	hash := hex.EncodeToString(sum[:])
	switch {
	case r.Header.Get("Authorization") != AWSAlgorithm:
		return refuse("its placeholder must be all of the Authorization header")
	case region == "" || service == "":
		return refuse("this host does not say for what; set it again with aws: { region, service }")
	case streamed && service != "s3":
		return refuse("only S3 takes a body that streams; send it whole")
	case streamed:
		hash = "UNSIGNED-PAYLOAD"
	}
	if service == "s3" {
		r.Header.Set("X-Amz-Content-Sha256", hash)
		r.URL.RawPath = httpbinding.EscapePath(r.URL.Path, false) // S3 checks the signature against this spelling of the key.
	}
	r.Header.Del("Authorization")
	return v4.NewSigner().SignHTTP(r.Context(), awsCredentials(s.material.GetJson()), r, hash, service, region, time.Now(),
		func(o *v4.SignerOptions) { o.DisableURIPathEscaping = service == "s3" })
}

var awsRegion = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-\d+$`)

// signingNames has the services that sign under another name than their host's.
var signingNames = map[string]string{"bedrock-runtime": "bedrock", "bedrock-agent": "bedrock", "bedrock-agent-runtime": "bedrock", "email": "ses", "lambda-url": "lambda"}

// awsScope reads a host such as "sqs.eu-west-1.amazonaws.com". A host with no region is a global service's.
func awsScope(host string) (region, service string) {
	for _, domain := range []string{".amazonaws.com", ".amazonaws.com.cn", ".api.aws", ".on.aws"} {
		name, ok := strings.CutSuffix(host, domain)
		if !ok {
			continue
		}
		labels := slices.DeleteFunc(strings.Split(name, "."), func(label string) bool { return label == "dualstack" })
		region = "us-east-1"
		for i := len(labels) - 1; i >= max(len(labels)-2, 0); i-- {
			if awsRegion.MatchString(labels[i]) {
				region = labels[i]
			} else if service == "" {
				service = strings.TrimSuffix(labels[i], "-fips")
			}
		}
	}
	return region, cmp.Or(signingNames[service], service)
}
