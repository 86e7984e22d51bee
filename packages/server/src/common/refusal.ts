import { TrueupError } from '@trueup/shared/errors';

/** An error whose problem document has more members than a code and a sentence. */
export class Refusal extends TrueupError {
  constructor(
    code: string,
    message: string,
    readonly members: object,
  ) {
    super(code, message);
  }
}

/** Given the current entity tag of what is about to be written, it throws if the caller expected another. */
export type Precondition = (tag: string | undefined) => void;

/** Who asks for a change, and on what condition. */
export interface Requester {
  author: string;
  precondition?: Precondition;
}
