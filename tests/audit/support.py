from abtails.analysis.audited import Audited
from abtails.parameters.load import validate


def audited(data=None, folder=None, **params):
    return Audited(validate(params), folder, data)


def audit_of(data, **params):
    return audited(data, **params).audit
