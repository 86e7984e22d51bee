// The admin API, under /api/v1, as one table. A route's name is its method and path, such as `GET /hosts/:host`, and its
// value gives the role that it needs and the schemas of its query, body and reply. The server checks requests against
// this table and makes its OpenAPI document from it. The command line and the dashboard import only its types.
import type { Static, TSchema } from 'typebox';
import { accessRoutes } from './access.ts';
import { activityRoutes } from './activity.ts';
import { auditRoutes } from './audit.ts';
import { changeRoutes } from './changes.ts';
import { drainRoutes } from './drains.ts';
import { healthRoutes } from './health.ts';
import { hostLifecycleRoutes } from './host-lifecycle.ts';
import { hostRoutes } from './hosts.ts';
import { namespaceRoutes } from './namespaces.ts';
import { operatingRoutes } from './operating.ts';
import { rotationRoutes } from './rotation.ts';
import { runRoutes } from './runs.ts';
import { taskRoutes } from './tasks.ts';
import { tokenRoutes } from './tokens.ts';

export const routes = {
  ...hostRoutes,
  ...drainRoutes,
  ...hostLifecycleRoutes,
  ...activityRoutes,
  ...changeRoutes,
  ...runRoutes,
  ...taskRoutes,
  ...accessRoutes,
  ...tokenRoutes,
  ...namespaceRoutes,
  ...auditRoutes,
  ...rotationRoutes,
  ...operatingRoutes,
  ...healthRoutes,
};

type Routes = typeof routes;
export type RouteName = keyof Routes;

type ParamNames<Path> = Path extends `${string}:${infer Name}/${infer Rest}`
  ? Name | ParamNames<Rest>
  : Path extends `${string}:${infer Name}`
    ? Name
    : never;
type SchemaOf<Name extends RouteName, Key extends string> =
  Routes[Name] extends Record<Key, infer Schema extends TSchema> ? Static<Schema> : undefined;

export type ParamsOf<Name extends RouteName> = Record<ParamNames<Name>, string>;
export type QueryOf<Name extends RouteName> = SchemaOf<Name, 'query'>;
export type BodyOf<Name extends RouteName> = SchemaOf<Name, 'body'>;
export type ReplyOf<Name extends RouteName> = SchemaOf<Name, 'reply'>;
