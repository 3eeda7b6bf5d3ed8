// Stand-ins for the application code that the docs' snippets mention. Each snippet may use them without an import.

export const url = 'https://api.example.com/orders';
export const body = '{}';
export const order = { id: 'order-1' };
export const request = new Request(url);
export const file = new Blob(['contents']);
export const connect = async () => ({ isConnected: true });
export const select = async (_sql: string, _options: { signal: AbortSignal }) => [{ id: 1 }];
export const loadUser = async (id: string) => ({ id });
export const getQuote = async () => ({ status: 'ok' });
export const charge = async ({ reference }: { reference: string }) => ({ reference });
export const findCharge = async (reference: string): Promise<{ reference: string } | undefined> => ({ reference });
export const refreshToken = async () => 'token';

// No snippet reaches the network.
globalThis.fetch = async () => Response.json({});
