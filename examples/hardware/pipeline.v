// A two-stage pipeline, y = a + b + c, with its first adder after or before the first registers.

module late(input clk, rst, enable, input [7:0] a, b, c, output reg [7:0] y);
  reg [7:0] a1, b1, c1;
  always @(posedge clk)
    if (rst) {a1, b1, c1, y} <= 0;
    else if (enable) {a1, b1, c1, y} <= {a, b, c, a1 + b1 + c1};
endmodule

module early(input clk, rst, enable, input [7:0] a, b, c, output reg [7:0] y);
  reg [7:0] sum, c1;
  always @(posedge clk)
    if (rst) {sum, c1, y} <= 0;
    else if (enable) {sum, c1, y} <= {a + b, c, sum + c1};
endmodule

// A bug: `sum` ignores `enable`.
module no_stall(input clk, rst, enable, input [7:0] a, b, c, output reg [7:0] y);
  reg [7:0] sum, c1;
  always @(posedge clk) begin
    sum <= rst ? 0 : a + b;
    if (rst) {c1, y} <= 0;
    else if (enable) {c1, y} <= {c, sum + c1};
  end
endmodule
