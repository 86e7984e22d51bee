import Type, { type Static } from 'typebox';
import { absolutePath, account, command, duration, fields, label, storeKeyPattern } from './fields.ts';
import { onceTextOf } from './once-text.ts';
import { defineResourceType } from './resource-type.ts';

const execFields = fields({
  command: command('Text for /bin/sh, or a list of arguments.'),
  creates: Type.Optional(
    absolutePath('Run only while this path is missing. The command fails if it does not make it.'),
  ),
  unless: Type.Optional(command('Run only while this command fails.')),
  only_if: Type.Optional(command('Run only while this command succeeds.')),
  on_notify: Type.Optional(Type.Boolean({ description: 'Run only when notified. Guards still apply.' })),
  idempotent: Type.Optional(
    Type.Boolean({
      description: 'It is safe to cut short and run again. It is repeated after a crash, and killed by a rollback.',
    }),
  ),
  cwd: Type.Optional(absolutePath('The working folder, also of the guards. Default: /.')),
  env: Type.Optional(Type.Record(Type.String(), Type.String(), { description: 'Environment variables.' })),
  user: Type.Optional(account('The user to run as, with their groups. The guards do too.')),
  timeout: Type.Optional(
    duration('When to kill its process group, also after a rollback has abandoned it. Default: 10m.'),
  ),
  remember: Type.Optional(
    Type.String({
      pattern: storeKeyPattern,
      description: 'A store key that takes its standard output, without the final newline.',
      'x-expected': 'a store key: letters, digits, "_", "." and "-"',
    }),
  ),
});

export type ExecSpec = Static<typeof execFields>;

export const exec = defineResourceType({
  type: 'exec',
  summary:
    'A command. With no guard and no `on_notify`, it runs once per command text. It gets no input and a fixed ' +
    "environment: a standard PATH, the C.UTF-8 locale, HOME, USER and the host's proxy. It can't be reverted.",
  name: label(),
  fields: execFields,
  freeText: { name: 'label', command: 'command', unless: 'command', only_if: 'command', env: 'environment' },
  remembers: { keyField: 'remember', madeBy: 'command' },
  onceText: onceTextOf,
  onlyWhenNotified: (spec) =>
    (spec.creates ?? spec.unless ?? spec.only_if) === undefined ? undefined : { ...spec, on_notify: true },
});
