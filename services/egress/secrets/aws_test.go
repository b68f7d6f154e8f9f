package secrets

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAHostSaysWhatAWSRequestsAreSignedFor(t *testing.T) {
	for host, want := range map[string]string{
		"sqs.eu-west-1.amazonaws.com": "eu-west-1 sqs", "iam.amazonaws.com": "us-east-1 iam", "a.b.s3.dualstack.us-west-2.amazonaws.com": "us-west-2 s3",
		"bucket.s3.amazonaws.com": "us-east-1 s3", "logs.us-east-2.es.amazonaws.com": "us-east-2 es", "bedrock-runtime.us-east-1.amazonaws.com": "us-east-1 bedrock",
		"minio.example": " ",
	} {
		region, service := awsScope(host)
		assert.Equal(t, want, region+" "+service, host)
	}
}
