import type { FaultCode } from '@trueup/shared/api/health';
import { TrueupError } from '@trueup/shared/errors';

export interface Diagnosis {
  kind: Extract<FaultCode, `store-${string}`>;
  /** Anyone may read these two, so they name no address, user or file. */
  reason: string;
  advice: string;
}

/** The database failed for a reason that lies outside the server, and may pass. */
export class StoreFault extends TrueupError {
  constructor(
    readonly diagnosis: Diagnosis,
    /** What the database or the system said. */
    readonly detail: string,
  ) {
    super('unavailable', `${diagnosis.reason} ${diagnosis.advice}`);
  }
}
