import Type, { type TObject, type TProperties, type TSchema } from 'typebox';
import type { Json } from '../json.ts';
import { limits } from '../limits.ts';

/** Each of the first three may do all that those before it may. A `runner` may call only the routes that are `forRunners`. */
export const Role = Type.Enum(['viewer', 'operator', 'admin', 'runner']);
export type Role = Type.Static<typeof Role>;

export interface Route {
  summary: string;
  /** The least role that may call it. */
  role: Exclude<Role, 'runner'>;
  /** A runner may call it too. Its handler must keep that token to its own tasks. */
  forRunners?: true;
  /** It concerns the whole fleet, so a token that is limited to namespaces may not call it. */
  fleetWide?: boolean;
  query?: TObject;
  body?: TSchema;
  /** The body is a site: one file as `application/yaml` or `application/json`, or a folder as `application/x-tar`. */
  site?: boolean;
  /** The body contains a secret, and stays out of the audit. */
  secret?: boolean;
  /** Every write is recorded in the audit. This marks a read that is sensitive enough to be recorded too. */
  audited?: true;
  /**
   * How it is served while the store has a fault. `audit-later`: its entry in the audit waits until the store can be
   * written. `without-store`: a token that the server has seen before needs no store.
   */
  duringFaults?: 'audit-later' | 'without-store';
  reply: TSchema;
  /** The reply's media type, where it isn't JSON. */
  streams?: string;
}

/** Input allows no unknown keys, so that a typo is an error. */
export const input = <Properties extends TProperties>(properties: Properties) =>
  Type.Object(properties, { additionalProperties: false });

export const optionalText = (description: string) =>
  Type.Optional(Type.String({ description, maxLength: 4200, pattern: '^[^\\0]*$' }));
export const flag = (description: string) => Type.Optional(Type.Boolean({ description }));

export const paging = {
  cursor: optionalText('`nextCursor` of the page before.'),
  limit: Type.Optional(Type.Integer({ minimum: 1, maximum: limits.pageItems, description: 'Items in a page.' })),
};

export const nextCursor = Type.Optional(Type.String({ description: 'Present when there is another page.' }));
export const Timestamp = Type.String({ description: 'RFC 3339, in UTC.' });
export const AnyJson = Type.Unsafe<Json>({});
export const Done = Type.Object({ message: Type.String() });

/** RFC 9457. */
export const Problem = Type.Object({
  type: Type.String(),
  title: Type.String(),
  status: Type.Integer(),
  code: Type.String(),
  detail: Type.String(),
});
