import type { Static, TSchema } from 'typebox';
import { accessRoutes } from './access.ts';
import { activityRoutes } from './activity.ts';
import { auditRoutes } from './audit.ts';
import { changeRoutes } from './changes.ts';
import { hostRoutes } from './hosts.ts';
import { namespaceRoutes } from './namespaces.ts';
import { operatingRoutes } from './operating.ts';
import { rotationRoutes } from './rotation.ts';
import { tokenRoutes } from './tokens.ts';

/** The admin API, under /api/v1. Clients import only its types: a route's name holds its method and path. */
export const routes = {
  ...hostRoutes,
  ...activityRoutes,
  ...changeRoutes,
  ...accessRoutes,
  ...tokenRoutes,
  ...namespaceRoutes,
  ...auditRoutes,
  ...rotationRoutes,
  ...operatingRoutes,
};

type Routes = typeof routes;
export type RouteName = keyof Routes;

type ParamNames<Path> = Path extends `${string}:${infer Name}/${infer Rest}`
  ? Name | ParamNames<Rest>
  : Path extends `${string}:${infer Name}`
    ? Name
    : never;
type Part<Name extends RouteName, Key extends string> =
  Routes[Name] extends Record<Key, infer Schema extends TSchema> ? Static<Schema> : undefined;

export type ParamsOf<Name extends RouteName> = Record<ParamNames<Name>, string>;
export type QueryOf<Name extends RouteName> = Part<Name, 'query'>;
export type BodyOf<Name extends RouteName> = Part<Name, 'body'>;
export type ReplyOf<Name extends RouteName> = Part<Name, 'reply'>;
