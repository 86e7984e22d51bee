import { Ajv, type ValidateFunction } from 'ajv';
import { RenderedPolicy } from './catalog.ts';
import { EnrolReply, serverMessages } from './messages.ts';

// What an agent checks. Its bundle replaces this module with precompiled code, and so carries no schema compiler.

export const schemas = { ...serverMessages, renderedPolicy: RenderedPolicy, enrolReply: EnrolReply };

const ajv = new Ajv({ strict: false });

export const validators = Object.fromEntries(
  Object.entries(schemas).map(([name, schema]) => [name, ajv.compile(schema)]),
) as Record<keyof typeof schemas, ValidateFunction>;
