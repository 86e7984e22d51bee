import Type from 'typebox';
import { limits } from '../limits.ts';

export const Count = Type.Integer({ minimum: 0, maximum: Number.MAX_SAFE_INTEGER });
export const Id = Type.String({ pattern: '^[A-Za-z0-9_-]{1,64}$' });
export const Digest = Type.String({ pattern: '^[0-9a-f]{64}$' });
export const HostName = Type.String({ pattern: '^[A-Za-z0-9][A-Za-z0-9_.-]{0,252}$' });
export const Name = Type.String({ pattern: '^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$' });
export const ResourceId = Type.String({ pattern: '^[^\\0]+$', maxLength: 4200 });
export const Message = Type.String({ maxLength: limits.messageChars });
export const Diff = Type.String({ maxLength: limits.diffChars });
/** Milliseconds since 1970. For people and expiries only, never for order. */
export const Time = Type.Integer({ minimum: 0, maximum: 8.64e15 });
export const Labels = Type.Record(Type.String(), Type.String());
export const AnyObject = Type.Unsafe<import('../json.ts').JsonObject>({ type: 'object', additionalProperties: true });
