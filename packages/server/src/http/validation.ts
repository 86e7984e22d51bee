import { quote, suggest } from '@trueup/language/site/wording';
import { TrueupError } from '@trueup/shared/errors';
import { Ajv, type ErrorObject, type ValidateFunction } from 'ajv';
import type { FastifySchemaCompiler } from 'fastify';

// A query is all text, so it is coerced. Nothing is ever removed: an unknown key is most likely a typo.
const forQueries = new Ajv({ strict: false, verbose: true, coerceTypes: 'array' });
const forBodies = new Ajv({ strict: false, verbose: true });

function explain(
  { keyword, params, instancePath, parentSchema, message, propertyName }: ErrorObject,
  part: string,
): string {
  const place = instancePath === '' ? `The ${part}` : `${quote(instancePath.slice(1))} in the ${part}`;
  if (keyword === 'additionalProperties') {
    const name = String(params.additionalProperty);
    return `${place} has no ${quote(name)}. ${suggest(name, Object.keys(parentSchema?.properties ?? {})).trim()}`.trim();
  }
  if (propertyName !== undefined)
    return `${place} can't have the key ${quote(propertyName)}. Use letters, digits, "_", "." and "-".`;
  if (keyword === 'enum') return `${place} must be one of: ${params.allowedValues.join(', ')}.`;
  const expected = parentSchema?.['x-expected'];
  return `${place} ${expected ? `must be ${expected}` : message}.`;
}

/** Compiles each schema on first use, so that the server starts sooner. */
export const validatorFor: FastifySchemaCompiler<object> = ({ schema, httpPart }) => {
  const isBody = httpPart === 'body';
  let validate: ValidateFunction | undefined;
  return (value: unknown) => {
    validate ??= (isBody ? forBodies : forQueries).compile(schema);
    if (validate(value)) return { value };
    const [error] = validate.errors ?? [];
    const part = isBody ? 'body' : httpPart === 'params' ? 'path' : 'query';
    return { error: new TrueupError('invalid-request', error ? explain(error, part) : `The ${part} is not valid.`) };
  };
};
