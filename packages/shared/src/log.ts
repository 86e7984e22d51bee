type Write = (fields: object, message: string) => void;

/** The part of pino that the code uses, so that commands and simulations can pass their own. */
export interface Log {
  debug: Write;
  info: Write;
  warn: Write;
  error: Write;
}

const ignore: Write = () => {};

export const silentLog: Log = { debug: ignore, info: ignore, warn: ignore, error: ignore };
