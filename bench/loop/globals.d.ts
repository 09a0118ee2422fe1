// The MCP SDK's types use this name from the browser's.
type HeadersInit = NonNullable<RequestInit['headers']>;
