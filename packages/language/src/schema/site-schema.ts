import { HostName, Name } from '@trueup/shared/protocol/scalars';
import { duration, fields, label, oneOrMore } from '@trueup/shared/resources/fields';
import Type, { type TSchema } from 'typebox';
import { parameterTypes } from './parameters.ts';

// The parts of a site. The reader takes its keys and plain values from these, and editors get them whole.

const { Optional } = Type;

export const thingName = { ...Name, 'x-expected': 'letters, digits, "_", "." and "-"' };
export const hostName = { ...HostName, 'x-expected': 'one host name (a glob or a range goes in a group)' };
export const variableName = Type.String({
  pattern: '^[A-Za-z_][A-Za-z0-9_]*$',
  'x-expected': 'letters, digits and "_", with no digit first',
});

/** A part that has its own reader, and its own definition in the schema for editors. */
const part = (name: string, description: string): TSchema =>
  Type.Unsafe({ $ref: `#/definitions/${name}`, description });
const named = (value: TSchema, description: string): TSchema => Type.Record(Type.String(), value, { description });
const anyMap = (description: string): TSchema => named(Type.Unknown(), description);
const text = (description: string) => Optional(Type.String({ description }));
const flag = (description: string) => Optional(Type.Boolean({ description }));
const count = (maximum: number, description: string) => Optional(Type.Integer({ minimum: 1, maximum, description }));
const conditions = (description: string) => Optional(oneOrMore(Type.String({ minLength: 1 }), description));
const description = text('A note for people. It has no effect.');
const vars = Optional(anyMap('Names for templates. Each sees those above it.'));
const resources = Optional(Type.Array(part('resource', 'A resource.'), { description: 'In the order they apply.' }));
const onRemove = Optional(
  Type.Enum(['keep', 'revert'], { description: '`revert` undoes a resource when it leaves the site. Default: keep.' }),
);

export const ResourceKeys = fields({
  type: Type.String({ description: 'The kind of resource.' }),
  name: Type.Unknown({ description: 'What it manages, or a label.' }),
  when: conditions('Expressions that must all be true, or the resource is left out.'),
  for_each: Optional(Type.Unknown({ description: 'A list or a map. The resource is made once for each `item`.' })),
  vars,
  after: Optional(oneOrMore(label(), 'Ids or tags of resources that must converge first.')),
  notify: Optional(oneOrMore(label(), 'Ids or tags of resources to run when this one changes.')),
  tag: Optional(oneOrMore(label(), 'Names by which `after` and `notify` can reach it.')),
  sensitive: flag('Keep its diffs and command output on the host.'),
  on_remove: onRemove,
});

export const InstanceKeys = fields({
  ...ResourceKeys.properties,
  use: Type.String({ description: 'The module.' }),
  params: Optional(anyMap("Values for the module's parameters.")),
});

export const WaitKeys = fields({
  policy: Type.String({ description: 'The policy that must have converged.' }),
  hosts: Optional(part('target', "Where it must have converged. Default: that policy's target.")),
});

const waitsFor = Optional(oneOrMore(Type.Union([Type.String(), WaitKeys]), 'Policies that must converge first.'));

export const PolicyKeys = fields({
  description,
  target: part('target', 'The hosts that it is for: all, a group, a host, a glob, a range, or a list of them.'),
  when: conditions("Expressions that must all be true, or the policy doesn't apply to that host."),
  requires: conditions('Expressions that must all be true before a new revision goes to a host.'),
  waits_for: waitsFor,
  enforce: flag('With false, drift is reported and nothing is changed. Default: true.'),
  on_remove: onRemove,
  confirm_within: Optional(duration("Undo a change if the host can't reach the server this long after it.")),
  vars,
  resources,
});

export const GroupKeys = fields({
  description,
  labels: Optional(
    Type.Record(Type.String(), oneOrMore(Type.String(), 'Any of these values.'), {
      description: 'Hosts with all of these labels are members.',
    }),
  ),
  hosts: Optional(oneOrMore(Type.String(), 'Members by name, glob or range.')),
  groups: Optional(oneOrMore(Type.String(), 'Groups whose members are members.')),
  priority: Optional(Type.Integer({ description: 'The data of a higher priority wins. Default: 0.' })),
  data: Optional(anyMap('Data for its members.')),
});

export const HostKeys = fields({ description, data: Optional(anyMap('Data for this host. It wins over all other.')) });

export const ParameterKeys = fields({
  description,
  type: Optional(Type.Enum(parameterTypes, { description: 'Default: any.' })),
  default: Optional(Type.Unknown({ description: 'Without one, the parameter must be given.' })),
  required: flag('With false and no default, it is null when left out.'),
  choices: Optional(Type.Array(Type.Unknown(), { minItems: 1, description: 'The only values that it takes.' })),
  pattern: text('A regular expression that the whole text, or each item of a list, must match.'),
});

export const ModuleKeys = fields({
  description,
  params: Optional(part('parameters', 'Its parameters, each a type, a default, or a map with both.')),
  vars,
  resources,
});

export const OutputKeys = fields({
  description,
  value: Type.Unknown({ description: 'A value, which may hold templates.' }),
  waits_for: waitsFor,
});

const share = (description: string) =>
  Optional(
    Type.Union([Type.Integer({ minimum: 0 }), Type.String({ pattern: '^(100|\\d{1,2}(\\.\\d+)?) ?%$' })], {
      description,
      'x-expected': 'a number of hosts, or a share such as 25%',
    }),
  );

const timeOfDay = (description: string) =>
  Type.String({ description, pattern: '^(([01]?\\d|2[0-3]):[0-5]\\d|24:00)$', 'x-expected': 'a time such as 22:30' });

export const WindowKeys = fields({
  days: Optional(oneOrMore(Type.String(), 'The days on which it opens: sat, mon-fri. Default: every day.')),
  from: timeOfDay('When it opens.'),
  to: timeOfDay('When it closes. At or before `from`, that is on the next day.'),
  timezone: text('A name such as Europe/Berlin. Default: UTC.'),
});

export const RolloutKeys = fields({
  canary: share('Hosts that must prove each changed policy before the others get it. 0 means none. Default: 1.'),
  canary_hosts: Optional(part('target', 'The hosts to take canaries from. Default: all.')),
  promote: Optional(
    Type.Enum(['auto', 'manual'], {
      description: '`manual` waits for `rollout promote` after the canaries. Default: auto.',
    }),
  ),
  spread: Optional(
    Type.Unsafe<string>({ ...thingName, description: 'A label. A step takes hosts of one value at a time.' }),
  ),
  inputs: Optional(
    Type.Enum(['at_once', 'staged'], {
      description: '`staged` gives changes through `fleet()` a canary too. Default: at_once.',
    }),
  ),
  batch: share('Hosts in each later step. Default: 25%.'),
  max_failed: share('Hosts that may fail before the rollout does. Default: 0.'),
  soak: Optional(duration('How long a step must hold before the next. Default: 0s.')),
  step_timeout: Optional(duration('How long a step may take. Default: 10m.')),
  on_failure: Optional(Type.Enum(['rollback', 'pause', 'abort'], { description: 'Default: rollback.' })),
  windows: Optional(oneOrMore(WindowKeys, 'Steps start only inside one of these. Default: at any time.')),
});

export const ScheduleKeys = fields({
  target: part('target', 'The hosts that it runs on.'),
  cron: Type.String({ description: 'Five fields, such as `0 3 * * tue`, or a word such as `@daily`.' }),
  timezone: text('A name such as Europe/Berlin. Default: UTC.'),
  params: Optional(anyMap("Values for the task's parameters.")),
  wait_offline: Optional(duration('How long to wait for offline hosts. Default: they are skipped.')),
});

export const TaskKeys = fields({
  description: text('What it does, for whoever starts it.'),
  params: Optional(part('parameters', 'Its parameters, each a type, a default, or a map with both.')),
  vars,
  steps: Type.Array(part('resource', 'A step.'), { description: 'Resources, each applied once, in this order.' }),
  batch: share('Hosts at one time. Default: 1 if it drains or reboots, or else all.'),
  max_failed: share('Hosts that may fail before no other begins. Default: 0 if it goes in batches, or else all.'),
  spread: Optional(Type.Unsafe<string>({ ...thingName, description: 'A label. Hosts of one value run at a time.' })),
  drain: flag('Drain each host before its steps, and undrain it once they have succeeded.'),
  drain_timeout: Optional(duration('How long a drain may take before the host is skipped. Default: 10m.')),
  timeout: Optional(duration('For all the steps on one host. Default: 1h.')),
  schedule: Optional(Type.Unsafe({ ...ScheduleKeys, description: 'When it starts by itself.' })),
});

export const ProviderKeys = fields({
  description,
  program: Type.String({ description: "The provider's program, under files/." }),
  schema: Optional(anyMap("A JSON Schema of its resources' fields. Default: any fields.")),
  protocol: count(1000, 'The version of the provider protocol that it speaks. Default: 1.'),
  batch_size: count(10_000, 'Resources in one call. Default: 100.'),
  concurrency: count(64, 'Calls at one time. Default: 1.'),
  timeout: Optional(duration('For one call. Default: 1m.')),
  lock: text('A field. Batches with the same value in it take turns.'),
});

export const SiteKeys = Type.Object(
  {
    $schema: text('For editors. It has no effect.'),
    namespace: Optional(Type.Unsafe<string>({ ...thingName, description: 'Any other namespace refuses this site.' })),
    data: Optional(anyMap("Every host's defaults.")),
    groups: Optional(named(GroupKeys, 'Sets of hosts, with data for them.')),
    hosts: Optional(named(HostKeys, 'Data for single hosts.')),
    policies: Optional(named(PolicyKeys, 'Lists of resources, each for the hosts that its target matches.')),
    modules: Optional(named(ModuleKeys, 'Resources with parameters.')),
    tasks: Optional(named(TaskKeys, 'Lists of steps, which run once when they are started.')),
    outputs: Optional(named(part('output', 'An output.'), 'Values worked out from the whole fleet.')),
    rollout: Optional(Type.Unsafe({ ...RolloutKeys, description: 'How a revision goes out. Default: all at once.' })),
    providers: Optional(named(ProviderKeys, 'Resource types that the site brings along.')),
  },
  { additionalProperties: false, patternProperties: { '^x-': { description: 'Ignored: a home for anchors.' } } },
);
