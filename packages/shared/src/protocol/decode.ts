import type { ValidateFunction } from 'ajv';
import { isJsonObject, type JsonObject } from '../json.ts';

export interface Undecodable {
  code: 'malformed' | 'unknown-message';
  problem: string;
  /** The message that failed its schema, if its type is known. */
  unchecked?: JsonObject;
}

export type Decoded<Message> = { message: Message } | Undecodable;

export function firstSchemaError(validate: ValidateFunction): string {
  const [error] = validate.errors ?? [];
  return `${error?.instancePath.slice(0, 200) || 'it'} ${error?.message}`;
}

export function decodeMessage<Message>(
  text: string,
  validators: ReadonlyMap<string, ValidateFunction>,
): Decoded<Message> {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return { code: 'malformed', problem: 'The message is not JSON.' };
  }
  if (!isJsonObject(value) || typeof value.type !== 'string') {
    return { code: 'malformed', problem: 'The message has no type.' };
  }
  const type = value.type.slice(0, 64);
  const validate = validators.get(value.type);
  if (!validate) return { code: 'unknown-message', problem: `The message type ${JSON.stringify(type)} is unknown.` };
  if (validate(value)) return { message: value as Message };
  const problem = `The ${type} message is malformed: ${firstSchemaError(validate)}.`;
  return { code: 'malformed', problem, unchecked: value };
}
