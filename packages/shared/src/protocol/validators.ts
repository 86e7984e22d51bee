import { Ajv, type ValidateFunction } from 'ajv';
import { RenderedPolicy } from './catalog.ts';
import { EnrolReply, serverMessages } from './messages.ts';

// Validators for all that an agent receives. scripts/precompiled-validators.ts replaces this module in the agent's bundle.

export const schemas = { ...serverMessages, renderedPolicy: RenderedPolicy, enrolReply: EnrolReply };

const ajv = new Ajv({ strict: false });

export const validators = Object.fromEntries(
  Object.entries(schemas).map(([name, schema]) => [name, ajv.compile(schema)]),
) as Record<keyof typeof schemas, ValidateFunction>;
