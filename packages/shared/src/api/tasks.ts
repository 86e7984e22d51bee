import Type, { type Static } from 'typebox';
import { Count } from '../protocol/scalars.ts';
import { AnyJson, type Route, Timestamp } from './route.ts';

export const TaskParam = Type.Object({
  name: Type.String(),
  /** Absent: any value. */
  type: Type.Optional(Type.String()),
  description: Type.Optional(Type.String()),
  /** Absent: it is required. */
  default: Type.Optional(AnyJson),
  choices: Type.Optional(Type.Array(AnyJson)),
  pattern: Type.Optional(Type.String()),
});
export type TaskParam = Static<typeof TaskParam>;

export const TaskEntry = Type.Object({
  name: Type.String(),
  description: Type.Optional(Type.String()),
  params: Type.Array(TaskParam),
  /** Their ids, as they are written. */
  steps: Type.Array(Type.String()),
  drain: Type.Boolean(),
  schedule: Type.Optional(
    Type.Object({
      target: Type.String(),
      cron: Type.String(),
      timezone: Type.String(),
      next: Type.Optional(Timestamp),
    }),
  ),
});
export type TaskEntry = Static<typeof TaskEntry>;

/** What an apply or a rollback does to one task. */
export const TaskChange = Type.Object({
  name: Type.String(),
  action: Type.Enum(['create', 'update', 'delete']),
  /** Of an update. `steps` includes the modules, templates, files and data that they use. */
  parts: Type.Optional(Type.Array(Type.Enum(['steps', 'params', 'pace', 'schedule', 'secrets', 'description']))),
});
export type TaskChange = Static<typeof TaskChange>;

export const PlannedTask = Type.Object({
  ...TaskChange.properties,
  /** What it will be. */
  task: Type.Optional(TaskEntry),
  /** The secrets that it names, and that are not set. */
  missingSecrets: Type.Optional(Type.Array(Type.String())),
});
export type PlannedTask = Static<typeof PlannedTask>;

export const taskRoutes = {
  'GET /namespaces/:namespace/tasks': {
    summary: "List the tasks of the namespace's current revision.",
    role: 'viewer',
    forRunners: true,
    reply: Type.Object({ revision: Count, tasks: Type.Array(TaskEntry) }),
  },
} satisfies Record<string, Route>;
