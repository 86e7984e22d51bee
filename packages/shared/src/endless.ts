/** The `until` of a hold that only a resume ends. Agents of 0.1.0 know no hold without a time, so it is a far one. */
export const endless = Date.UTC(9999, 0, 1);

/** An agent gives times by its own clock, so they may be off by a little. */
export const isEndless = (until: number | string): boolean => new Date(until).getTime() > Date.UTC(9000, 0, 1);
