import { TrueupError } from '@trueup/shared/errors';
import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { firstSchemaError } from '@trueup/shared/protocol/decode';
import { policyKey } from '@trueup/shared/protocol/keys';
import { validators } from '@trueup/shared/protocol/validators';

export interface PolicyName {
  namespace: string;
  policy: string;
}

export function malformed(message: string): TrueupError {
  return new TrueupError('malformed', message);
}

export function parsePolicy(body: string, name: PolicyName): RenderedPolicy {
  return parseBody(body, `The policy ${policyKey(name)}`);
}

export function parseBody(body: string, subject: string): RenderedPolicy {
  let value: unknown;
  try {
    value = JSON.parse(body);
  } catch {
    throw malformed(`${subject} is not JSON.`);
  }
  if (validators.renderedPolicy(value)) return value as RenderedPolicy;
  throw malformed(`${subject} is malformed: ${firstSchemaError(validators.renderedPolicy)}.`);
}

export function checkPolicyName(policy: RenderedPolicy, name: PolicyName): void {
  if (policy.namespace === name.namespace && policy.name === name.policy) return;
  throw malformed(`The policy ${policyKey(name)} came with the body of ${policy.namespace}/${policy.name}.`);
}

export function checkDistinct(names: PolicyName[]): void {
  const seen = new Set<string>();
  for (const key of names.map(policyKey)) {
    if (seen.has(key)) throw malformed(`The policy ${key} is listed twice.`);
    seen.add(key);
  }
}
