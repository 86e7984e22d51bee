import { codeOf } from '@trueup/shared/errors';
import type { Log } from '@trueup/shared/log';

/** The backend says once that its database is away. Each thing that then fails for that reason is only a detail. */
export function quietOutages(log: Log): Log {
  return {
    debug: (fields, message) => log.debug(fields, message),
    info: (fields, message) => log.info(fields, message),
    warn: (fields, message) => log.warn(fields, message),
    error: (fields, message) =>
      log['err' in fields && codeOf(fields.err) === 'unavailable' ? 'debug' : 'error'](fields, message),
  };
}
