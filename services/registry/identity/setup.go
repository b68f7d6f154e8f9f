package identity

import (
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

// CheckPerson returns an error if a request to add someone is wrong in any project.
func CheckPerson(request *registryv1.AddPersonRequest) error { return checkPerson(request) }
