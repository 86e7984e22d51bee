import Type, { type Static } from 'typebox';
import { command, duration, fields, label } from './fields.ts';
import { defineResourceType } from './resource-type.ts';

const checkFields = fields({
  command: Type.Optional(command('Holds when it exits with 0.')),
  http: Type.Optional(
    Type.String({
      pattern: '^https?://',
      description:
        'Holds when a GET answers with a status below 400. Redirects are not followed, and no proxy is used.',
      'x-expected': 'an http or https URL',
    }),
  ),
  tcp: Type.Optional(
    Type.String({
      pattern: '^(.+:)?\\d{1,5}$',
      description: 'Holds when `HOST:PORT`, or `PORT` on 127.0.0.1, accepts a connection.',
      'x-expected': 'HOST:PORT or a port',
    }),
  ),
  timeout: Type.Optional(duration('For one try. Default: 10s.')),
  retries: Type.Optional(
    Type.Integer({ minimum: 0, maximum: 1000, description: 'Further tries, a second apart. Default: 0.' }),
  ),
});

export type CheckSpec = Static<typeof checkFields>;

export const check = defineResourceType({
  type: 'check',
  summary:
    "A health check. It changes nothing, and fails the policy while it doesn't hold. It is tried again after each change in its policy, and every 10 seconds.",
  name: label(),
  fields: checkFields,
  freeText: { name: 'label', command: 'command' },
  problems: (_name, spec) =>
    [spec.command, spec.http, spec.tcp].filter((way) => way !== undefined).length === 1
      ? []
      : ['needs exactly one of "command", "http" and "tcp".'],
});
