from abtails.analysis import Analysis
from abtails.parameters.load import validate


def audited(data=None, folder=None, **params):
    return Analysis(validate(params), folder, data)


def audit_of(data, **params):
    return audited(data, **params).audit
