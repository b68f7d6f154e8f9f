package errs_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/itx/itx/internal/wire/errs"
)

func TestEveryCodeSurvivesGRPCAndJSON(t *testing.T) {
	for code, httpStatus := range map[errs.Code]int{
		errs.BadRequest: 400, errs.Unauthenticated: 401, errs.Forbidden: 403, errs.NotFound: 404, errs.Conflict: 409,
		errs.CapabilityError: 422, errs.LimitExceeded: 429, errs.Internal: 500, errs.Unavailable: 503, errs.Timeout: 504,
	} {
		sent := code.Errorf("no %s", "café").With("offset", 9007199254740993).Because("why")
		overGRPC := sent.GRPCStatus().Err()
		assert.Equal(t, sent, errs.From(overGRPC))
		assert.Equal(t, sent, errs.Parse(string(sent.JSON())))
		assert.Equal(t, errs.Reason("why"), errs.ReasonOf(overGRPC))
		assert.False(t, errs.IsTransport(overGRPC))
		assert.Equal(t, httpStatus, code.HTTPStatus())
	}
}

func TestOtherErrorsGetACodeAndKeepTheirTextInside(t *testing.T) {
	for err, code := range map[error]errs.Code{
		errors.New("private"):                                          errs.Internal,
		fmt.Errorf("private: %w", context.DeadlineExceeded):            errs.Timeout,
		fmt.Errorf("private: %w", context.Canceled):                    errs.Unavailable,
		fmt.Errorf("private: %w", errs.Conflict.Errorf("it is taken")): errs.Conflict,
		status.Error(codes.Unimplemented, "no such method"):            errs.NotFound,
		status.Error(codes.DataLoss, "lost"):                           errs.Internal,
	} {
		assert.True(t, errs.Is(err, code), err)
		assert.NotContains(t, errs.From(err).Message, "private")
	}
	assert.Nil(t, errs.From(nil))
	assert.False(t, errs.Is(nil, errs.Internal))
	assert.Empty(t, errs.ReasonOf(nil))
	assert.Equal(t, errs.Internal, errs.Parse(`{"code":"MADE_UP"}`).Code)
	assert.Equal(t, errs.Internal, errs.Parse(`<html>`).Code)
}

func TestOnlyAConnectionsFailureIsOfTheTransport(t *testing.T) {
	assert.True(t, errs.IsTransport(status.Error(codes.Unavailable, "connection reset")))
	assert.False(t, errs.IsTransport(errs.Unavailable.Errorf("the provider is offline")))
	assert.False(t, errs.IsTransport(nil))
}

func TestAnErrorIsNeverChanged(t *testing.T) {
	first := errs.BadRequest.Errorf("bad").With("a", 1)
	second := first.With("b", 2).Prefixf("events[%d]", 3)
	assert.JSONEq(t, `{"code":"BAD_REQUEST","message":"bad","details":{"a":1}}`, string(first.JSON()))
	assert.JSONEq(t, `{"code":"BAD_REQUEST","message":"events[3]: bad","details":{"a":1,"b":2}}`, string(second.JSON()))
}

func TestAMessageThatIsNotTextKeepsItsDetails(t *testing.T) {
	got := errs.From(errs.Forbidden.Errorf("a\xffb").Because("rule").GRPCStatus().Err())
	assert.Equal(t, errs.Forbidden.Errorf("a\uFFFDb").Because("rule"), got)
}
