import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";

const LOOPBACK = "127.0.0.1";

/** Whether binding `port` on `host` fails because it is taken. Any other failure, such as no permission, throws. */
export async function checkSocketOpen(host: string, port: number): Promise<boolean> {
  try {
    await bindBriefly(host, port);
    return false;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EADDRINUSE") return true;
    throw error;
  }
}

/** Whether something on this machine accepts a TCP connection on `port`, over IPv4 or IPv6, within a second. */
export async function isPortInUse(port: number): Promise<boolean> {
  return (await accepts(LOOPBACK, port)) || accepts("::1", port);
}

/** A port that the system found free on `host` just now. Another process may take it before you do. */
export function findFreePort(host = LOOPBACK): Promise<number> {
  return bindBriefly(host, 0);
}

async function bindBriefly(host: string, port: number): Promise<number> {
  const server = createServer((socket) => socket.destroy()).listen({ host, port, exclusive: true });
  await once(server, "listening");
  const bound = (server.address() as AddressInfo).port;
  await once(server.close(), "close");
  return bound;
}

async function accepts(host: string, port: number): Promise<boolean> {
  const socket = connect({ host, port });
  try {
    await once(socket, "connect", { signal: AbortSignal.timeout(1000) });
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}
