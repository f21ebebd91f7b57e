/** Seconds as `H:MM:SS`, truncated, and led by `1 day, ` or `n days, ` from 24 hours on. */
export function formatDuration(seconds: number): string {
  if (!Number.isFinite(seconds)) return "?";
  const whole = Math.floor(Math.max(0, seconds));
  const days = Math.floor(whole / 86_400);
  const pad = (count: number): string => String(Math.floor(count) % 60).padStart(2, "0");
  const clock = `${Math.floor(whole / 3600) % 24}:${pad(whole / 60)}:${pad(whole)}`;
  return days === 0 ? clock : `${days} ${days === 1 ? "day" : "days"}, ${clock}`;
}
