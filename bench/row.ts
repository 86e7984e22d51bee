/** One line of the results. */
export interface Row {
  name: string;
  figure: string;
  /** The floor or the peer that was measured in the same run. */
  beside?: string;
  goal?: string;
  /** Absent where the goal can't be judged, as when its peer is not installed. */
  met?: boolean;
}

/** What `npm run bench` asks of every suite. A suite throws if it gets a wrong result. */
export interface Settings {
  /** Each figure is the median of this many runs. */
  runs: number;
  /** Small sizes only: it shows that the suite works, and judges few goals. */
  quick: boolean;
}

export function percentile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1] ?? Number.NaN;
}

export const median = (values: number[]): number => percentile(values, 0.5);

export const thousands = (value: number): string => Math.round(value).toLocaleString('en-US');

export const ms = (value: number): string => `${value < 10 ? value.toFixed(1) : thousands(value)} ms`;
