// Plain Temporal activities. They are mocks of your help desk and your mail service.
export interface Ticket {
  from: string;
  orderId: string;
  complaint: string;
}

export async function loadTicket(ticketId: string): Promise<Ticket> {
  console.log(`Loaded ticket ${ticketId}.`);
  return { from: "customer@example.com", orderId: "A-1002", complaint: "Where is my grinder?" };
}

export async function sendMail(to: string, subject: string, body: string): Promise<void> {
  console.log(`Mailed ${to}: ${subject}. ${body}`);
}
